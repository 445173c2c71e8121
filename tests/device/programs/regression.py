"""Fits a line with tinygrad, which compiles its own kernels and launches them through HIP."""

from tinygrad import Context, Tensor, TinyJit, nn

model = nn.Linear(16, 1)
optimizer = nn.optim.SGD([model.weight, model.bias], lr=0.1)


@TinyJit
def train(inputs, targets):
    optimizer.zero_grad()
    loss = (model(inputs) - targets).square().mean().backward()
    return loss.realize(*optimizer.schedule_step())


with Context(TRAINING=1):
    for step in range(5):
        inputs = Tensor([[float(step)] * 16] * 8).realize()
        train(inputs, Tensor([[1.0]] * 8).realize()).item()
print("done")
