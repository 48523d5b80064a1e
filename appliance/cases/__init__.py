"""Assessments to verdicts, visits and referrals; who goes to the doctor; deadlines."""
