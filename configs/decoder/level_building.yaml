name: level_building
