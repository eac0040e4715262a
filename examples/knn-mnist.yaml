# Exact nearest neighbours among 50 principal components.
kind: classify
data: {name: mnist}
features: {type: pca, components: 50}
model: {type: knn, k: 3, ties: nearest}
