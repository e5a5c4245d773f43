# Any argument of Lightning's Trainer may be added, here or on the command line.
max_epochs: null  # data.epochs for a network, and the iterations for a GMM
accelerator: auto
devices: 1
precision: auto  # bf16-mixed where the hardware has it, else 32-true
gradient_clip_val: 1.0
