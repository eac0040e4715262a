# Completes digits that were never stored, by blending the stored ones most like them.
kind: recall
data: {name: digits, test_rows: 200}
model: {type: softmax, beta: 3, steps: 1}
cues: test
