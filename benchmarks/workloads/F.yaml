# A slot tagger on ATIS whose GRU is written by hand, as Cho and others defined it.
vars: {data: "???"}  # the folder that benchmarks/data.py wrote
reader:
  files:
    train: ${vars.data}/F.npz
    test: ${vars.data}/F.npz
  streams:
    x: {shape: [943], sparse: true, sequence: true}
    y: {shape: [129], sparse: true, sequence: true}
network:
  nodes:
    given: dense(embedding(x, 100), 600)
    before: past_value(h)
    gates: sigmoid(given[:400] + dense(before, 400, bias=false))
    candidate: tanh(given[400:] + dense(gates[:200] * before, 200, bias=false))
    h: candidate + gates[200:] * (before - candidate)
    z: dense(h, 129)
    ce: cross_entropy_with_softmax(y, z)
    err: classification_error(y, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd: {max_epochs: 3, minibatch_size: 256, learning_rate: 0.1, momentum: 0.9, unit_gain: false}
