name: null  # the best on dev
