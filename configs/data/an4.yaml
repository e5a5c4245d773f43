name: an4
epochs: 70
