name: astar
