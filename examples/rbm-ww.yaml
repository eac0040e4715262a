# An RBM of the WW protein domain, with filters drawn as sequence logos.
# First: attractor data add WW.fasta.gz --name ww
kind: represent
name: rbm-ww
data: ww
model: {type: rbm}
