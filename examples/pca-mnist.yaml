# The linear code of 30 numbers that an autoencoder has to beat.
kind: represent
name: pca-mnist
data: {name: mnist}
model: {type: pca, components: 30}
