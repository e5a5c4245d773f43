name: beam
