"""A hybrid classifier: a PyTorch layer on the read-out of a small circuit."""

import tensorcircuit as tc
import torch

K = tc.set_backend("pytorch")
n = 4


def read_out(x, weights):
    c = tc.Circuit(n)
    for i in range(n):
        c.rx(i, theta=x[i])
    for i in range(n - 1):
        c.cnot(i, i + 1)
    for i in range(n):
        c.ry(i, theta=weights[i])
    return K.real(c.expectation_ps(z=[n - 1]))


class Classifier(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = torch.nn.Parameter(torch.randn(n))
        self.head = torch.nn.Linear(1, 1)

    def forward(self, batch):
        values = torch.stack([read_out(x, self.weights) for x in batch])
        return self.head(values[:, None])[:, 0]


inputs = 3 * torch.rand(32, n)
labels = (inputs[:, 0] > inputs[:, 1]).float()
model = Classifier()
optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
for epoch in range(30):
    optimizer.zero_grad()
    loss = torch.nn.functional.binary_cross_entropy_with_logits(model(inputs), labels)
    loss.backward()
    optimizer.step()
    if epoch % 10 == 0:
        print(epoch, loss)

print(f"loss {loss.item():.6f}")
