name: two_level
