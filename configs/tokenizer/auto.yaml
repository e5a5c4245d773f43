kind: auto  # phones for TIMIT, characters elsewhere
