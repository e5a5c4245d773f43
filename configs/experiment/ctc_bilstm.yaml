# @package _global_
name: ctc_bilstm
