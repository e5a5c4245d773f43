# The corpus has no test set, so its dev set is scored as test, and dev is cut from train.
name: mini_librispeech
train: train-clean-5
dev: null
test: dev-clean-2
batch_seconds: 60
