defaults:
  - _self_
  - data: synthetic
  - tokenizer: auto
  - frontend: logmel
  - encoder: bilstm
  - head: ctc
  - decoder: auto
  - optimizer: adamw
  - trainer: default
  - logger: default
  - experiment: ctc_bilstm
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

name: run  # part of the default run_dir
stages: [ctc, tune]
seed: 0
run_dir: null  # a new folder under runs/
resume: false
lm: null  # an ARPA file; by default one is estimated from the training text
lexicon: null  # a file, or cmudict
metric: null  # wer or cer; by default cer only for scripts without spaces
warmup: 0.1  # the share of all steps in which the learning rate rises

text:
  lowercase: true
  strip_punctuation: true

data:
  root: null  # $ASRKIT_DATA/<name>
  epochs: null  # by the corpus's size
  batch_seconds: 30  # of padded audio, on each device
  max_seconds: 60  # longer training utterances are left out
  workers: null  # none on a CPU, up to 8 for each GPU

decoder:  # null means: choose on dev
  name: null
  beam: null
  lm_weight: null
  bonus: null
  lm_order: 3  # of the word model that is estimated when no lm is given
  token_lm_order: null  # 6 for characters, 3 for phones and 4 for subwords

augment:
  speeds: [0.9, 1.0, 1.1]
  freq_masks: 2
  freq_width: 0.2
  time_masks: 1.0
  time_width: 0.15
  non_speech: 0.02

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${oc.select:run_dir,null}
  job:
    chdir: false
