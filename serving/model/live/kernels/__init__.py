"""The live model's arithmetic, compiled. The same loop serves one answer and a whole log.

    logit = easiness of the item + ability of the student + weights . practice

Every answer adds *evidence* on its item's easiness and on the weights: a precision, and a precision
times a mean. Evidence is a fixed-point integer that depends only on the answer's outcome and its
estimate, so it adds up in any order and can be taken back exactly. Abilities are Gaussian beliefs,
filtered along each student's own answers.
"""
