name: lanes
