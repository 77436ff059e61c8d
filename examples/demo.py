"""Simplifies a real kernel's indices, lowers them to CUDA, and launches that to check them."""

import sys

import egraph_simp as es

# tinygrad's indices for moving a 2x56x56x96 tensor into 7x7 windows, as a Swin Transformer does.
# This is model-0270 of bench/data/models.jsonl.
r0, r1, r2 = es.var("r0", 0, 127), es.var("r1", 0, 48), es.var("r2", 0, 95)
i = r2 + 96 * r1 + 4704 * r0
source = (
    i % 96
    + 96 * (i // 96 % 7)
    + 672 * (i // 96 // 7 // 7 % 8)
    + 5376 * (i // 96 // 7 % 7)
    + 37632 * (i // 96 // 7 // 7 // 8 % 8)
    + 301056 * (i // 96 // 7 // 7 // 8 // 8 % 2)
)
before = [i % 602112, source % 602112]

report = es.Simplifier().report(before)
after = list(report.results)

for title, exprs in (("Before", before), ("After", after)):
    print(f"{title}:", *(es.to_text(expr, lets=True) for expr in exprs), sep="\n  ")
print(f"Cost: {report.cost_before} -> {report.cost_after}\n")
print(es.to_cuda(after, name="window_indices"))

verdict = es.verify(before, after)
print(f"Backend {verdict.backend}: {verdict}")
sys.exit(0 if verdict.ok else 1)
