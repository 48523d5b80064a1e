"""The figures that the two papers print, to set ours beside."""

# Antal and Hajdu, tables 3 to 7: sensitivity/specificity/accuracy in per cent. A line for each fusion
# rule; a column for each energy function (sensitivity, accuracy, F-score).
ENSEMBLES = {
    ("R0 vs R1", "forward"): """98/82/83 77/90/88 75/89/86
        76/90/88 83/88/87 87/87/87
        86/88/88 77/88/86 82/89/88
        74/90/86 80/88/87 79/89/87
        74/90/87 74/91/87 85/88/88
        77/90/87 71/91/86 81/88/87""",
    ("R0 vs R1", "backward"): """88/87/87 92/88/89 84/89/88
        98/82/84 85/88/88 69/88/83
        85/89/88 94/90/90 93/90/90
        0/78/78 0/79/80 0/78/80
        81/90/88 83/89/88 64/96/85
        98/81/82 98/81/83 76/89/86""",
    ("No DR/DR", "forward"): """88/79/86 91/76/88 88/84/88
        88/84/87 88/88/87 91/68/85
        86/83/85 88/85/88 89/81/87
        95/38/60 85/83/85 89/72/85
        80/95/80 88/82/87 87/78/86
        92/50/72 90/76/87 88/76/86""",
    ("No DR/DR", "backward"): """89/78/86 90/80/89 90/88/90
        88/93/85 86/83/85 89/90/88
        90/91/90 87/80/86 89/92/90
        97/56/80 88/85/88 90/73/86
        81/97/82 81/97/82 81/98/83
        93/68/86 93/77/89 89/83/88""",
    ("R0 vs R1", "all"): "96/84/85\n85/87/87\n80/88/87\n100/78/78\n48/95/69\n95/79/80",
    ("No DR/DR", "all"): "88/79/86\n88/84/87\n86/83/85\n95/38/60\n80/95/80\n92/50/72",
}
# Tables 8 to 13: means for each energy function, search and fusion rule.
MEANS = {
    "R0 vs R1": {
        "sensitivity": "86/86/86", "accuracy": "84/88/87", "f_score": "81/88/80",
        "forward": "80/89/87", "backward": "88/86/86", "all": "84/85/81",
        "majority": "87/87/87", "weighted_majority": "83/87/86", "average": "85/89/88",
        "product": "33/82/82", "min": "73/92/85", "max": "85/86/84",
    },
    "No DR/DR": {
        "sensitivity": "90/79/86", "accuracy": "88/84/87", "f_score": "88/82/87",
        "forward": "90/78/87", "backward": "88/84/87", "all": "88/71/79",
        "majority": "89/80/88", "weighted_majority": "88/83/87", "average": "88/84/88",
        "product": "91/69/81", "min": "84/89/84", "max": "91/77/85",
    },
}  # fmt: skip
BEST = {"R0 vs R1": "94/90/90", "No DR/DR": "90/91/90, AUC 0.989"}

# Zhang and An, tables 3 and 4: mean sensitivity/specificity/accuracy.
COMPARISONS = {"CART": "78/83/73", "RBF": "78/86/77", "MLP": "74/85/67", "Lin": "80/89/82", "KNN": "77/88/72"}
# By per cent of the cases given at first, and queried: active learning, KELM, ELM.
ACTIVE = {
    (10, 10): ("82/91/84", "79/91/81", "79/90/78"),
    (10, 15): ("82/92/85", "78/91/79", "78/90/76"),
    (15, 10): ("83/92/84", "81/91/80", "80/91/78"),
    (15, 15): ("83/92/85", "82/92/79", "81/90/77"),
    (20, 10): ("83/92/84", "82/90/80", "81/90/79"),
    (20, 15): ("83/92/84", "82/90/81", "81/89/80"),
}
