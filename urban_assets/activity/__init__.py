"""Inference of each stay's purpose.

"The paper" here is the one on activity chains that docs/papers.md cites; see its section 2.3.
"""
