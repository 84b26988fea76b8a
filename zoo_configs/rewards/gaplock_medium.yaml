preset: gaplock_simple
forcing: {enabled: true}
