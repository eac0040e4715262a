# Chooses the mix of two kernels, C and the number of principal components, inside the training rows.
kind: classify
data: {name: digits}
features: {type: pca}
model:
  type: svm
  kernel: {type: sum, terms: [rbf, {type: poly, degree: 2, coef0: 1}]}
search:
  model.C: [0.1, 1, 10]
  model.kernel.terms.1.weight: [0, 0.1, 1]
  features.components: [10, 30]
