# @package _global_
# A preset is the schedule that suits where the weights come from. init_from and encoder= choose it.
epochs_for_an_hour: 60
encoder_lr_scale: 1.0  # the encoder's learning rate over the head's
freeze: []  # parts by name, such as encoder for good or encoder:200 for the first 200 steps
