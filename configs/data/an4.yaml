name: an4
epochs: 80
