name: prefix
