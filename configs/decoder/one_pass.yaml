name: one_pass
