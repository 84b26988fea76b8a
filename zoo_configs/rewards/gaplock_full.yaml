preset: gaplock_medium
forcing:
  clearance: {enabled: true}
  turn: {enabled: true}
