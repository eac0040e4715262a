# Recall against load for four rules at two sizes, beside their theory.
kind: capacity
models: [{rule: hebb}, {rule: clipped}, {rule: storkey}, {rule: projection}]
neurons: [100, 400]
damage: {type: flip, fraction: 0.1}
