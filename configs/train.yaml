defaults:
  - _self_
  - size: small
  - data: synthetic
  - tokenizer: auto
  - frontend: logmel
  - augment: default
  - optimizer: muon
  - preset: scratch
  - encoder: bilstm
  - head: ctc
  - decoder: auto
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
save_seconds: 300  # between saves of last.ckpt within an epoch
init_from: null  # a checkpoint, a run directory or a Hugging Face id
lm: null  # an ARPA file; by default one is estimated from the training text
lexicon: null  # a file, cmudict, letters, or words for a model of each whole word
join_words: 0  # how often each recording of a single word is also joined into strings, to learn and tune on
vtln: false  # train and recognise with each speaker warped to the same vocal tract
metric: null  # wer or cer; by default cer only for scripts without spaces
epoch_scale: 1.0  # multiplies the number of epochs
average: 1  # how many of the best models on dev are averaged
warmup: 0.1  # the share of all steps in which the learning rate rises

text:
  lowercase: true
  strip_punctuation: true

data:
  root: null  # $ASRKIT_DATA/<name>
  epochs: null  # by the corpus's size and epochs_for_an_hour
  hours: null  # train on a fixed sample of this length
  timit_folded: true  # score TIMIT's labels as 39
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

gmm:
  states: 3  # for each phone
  viterbi: false  # count only the best path
  weighting: pooled  # or mean, or inverse_likelihood
  growth: [0.15, 0.75]  # the shares of the iterations between which the mixtures grow
  refits: 0  # passes after each of those iterations that split and re-estimate the mixtures without a sweep
  frames_per_gaussian: 35
  mono:
    iterations: 14
    mixtures: 24
    variance_floor: 0.005  # as a share of the mean variance that the stage starts with
    adapt: false
  tri:
    iterations: 20
    mixtures: 8
    variance_floor: 0.1
    tied_states: 2500  # at most
    frames_per_state: ${size.frames_per_state}  # at least
    spliced: true  # under LDA; false keeps the features as they are
    context: 4  # frames spliced on each side
    dim: 40
    adapt: true  # speaker-adaptive training with fMLLR
  labels:  # for experiment=align on a corpus with phone times
    iterations: 10
    mixtures: 8
    variance_floor: 0.1
  refit:  # for init_from
    iterations: 8
    variance_floor: 0.1
  frontend:  # of the GMMs that a hybrid starts from
    _target_: asrkit.frontends.MFCC
    energy: false
    deltas: 2
    normalize: speaker

hybrid:
  start: gmm  # or labels (the corpus's phone times), or flat (full-sum training from nothing)
  gmm: null  # a trained HMM system to use in place of the GMM stages
  realign: [0.5]  # when the network aligns the corpus again, as shares of the epochs
  label_smoothing: 0.1
  frame_ms: 10  # of the states, unless a GMM sets it

templates:
  examples: 96  # of each word, at most
  count: 16  # kept for each word
  averaging: 2  # rounds; with 0 the chosen examples are the templates

align:
  labels: true  # learn from the corpus's phone times if it has them
  error_iterations: 4  # of minimum boundary error training
  svm: true

report:
  audio: auto  # embed, or link; by default only the audio of the open corpora is embedded

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${run_dir}
  job:
    chdir: false
