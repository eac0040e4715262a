# Five sign layers store 100 digits, and recall them from their top halves.
kind: recall
name: sign-network-mnist
data: {name: mnist, rows: 100}
model: {type: sign_network}
