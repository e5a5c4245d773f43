name: custom
train: null
dev: null  # by default cut from train
test: null
