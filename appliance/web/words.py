"""The pages' words for each code. Every text here is a message in the catalogues."""

from appliance.cases.advice import ASKED, SENTENCES
from appliance.protocol.vocabulary import FINDING_NAMES, GRADE_NAMES, MESSAGE_OF, NOT_A_DEVICE

# Each result has its own sign and words, so that colour is never the only cue.
SIGNS = {
    "routine": "✓",
    "refer": "▲",
    "urgent": "▲▲",
    "review": "?",
    "retake": "↻",
    "rejected": "✕",
    "incomplete": "…",
    "missing": "○",
    "disc_only": "◐",
    "withdrawn": "✕",
}
RESULTS = {
    "routine": "Routine",
    "refer": "Refer",
    "urgent": "Refer, urgent",
    "review": "Doctor to decide",
    "retake": "Take again",
    "rejected": "Not screened",
    "incomplete": "Not finished",
    "missing": "No photograph",
    "disc_only": "Macula not shown",
    "withdrawn": "Withdrawn",
}
EYES = {"right": "Right eye", "left": "Left eye", "unknown": "Eye unknown"}
TASKS = {
    "changed": "The result has changed. Tell the patient.",
    "tell": "The patient has not been told the result.",
    "news": "The doctor has written. Read it, and tell the patient.",
    "finish": "The visit is not finished. If the patient has left, call them back.",
    "retake": "Call the patient back for new photographs.",
    "show_doctor": "Show the photograph to a doctor, or refer the patient.",
    "overdue": "The referral is overdue. Find out whether the patient was seen.",
    "missed": "The appointment has passed. Find out whether the patient was seen.",
    "book": "Book an appointment with the eye doctor.",
    "attend": "The patient has an appointment.",
    "recall": "Call the patient for the next screening.",
}
STATES = {
    "not_told": "Not told",
    "told": "Told",
    "booked": "Booked",
    "attended": "Attended",
    "declined": "Declined",
    "lost": "Lost to follow-up",
}
QUESTIONS = {
    "same_patient": "This may be the next patient, so it was not filed. Say whose photograph it is.",
    "not_in_chair": "The file names this patient, but somebody else was in the chair.",
    "other_person": "The file has a known patient number, but another name, birth date or issuer. Say whose it is.",
    "shared": "The same photograph is filed under two patients, so it clears neither. Move or withdraw the wrong one.",
}
REASONS = {
    "wrong_patient": "Wrong patient",
    "wrong_eye": "Wrong eye",
    "test": "A test, or not a patient",
    "other": "Another reason",
}
AUTOMATIC_REASONS = {
    "assigned": "It had no patient",
    "renamed": "The file was renamed",
    "twin": "Its other format names the patient",
    "doubt": "Several patients' files came at once",
    "renumbered": "The number was corrected",
}
EVENTS = {
    "filed": "Photograph filed under this patient",
    "moved": "Photograph moved",
    "moved_away": "Photograph taken from this patient",
    "withdrawn": "Photograph withdrawn",
    "ended": "Visit ended",
    "told": "Patient told",
    "referral": "Referral",
    "gave_up": "Could not be reached",
}
LINKS = {
    "Hub reachable": "Hub reachable",
    "Hub not reachable": "Hub not reachable",
    "No hub; broker connected": "No hub",
    "No hub; broker not reachable": "No hub",
}
# What an alarm means to the operator. Its own text, for whoever maintains the machine, shows beneath.
ALARMS = {
    "broker": "There is no connection. Go on screening: results wait here and are sent later.",
    "hub": "The hub is not answering. Go on screening: results wait here and are sent later.",
    "upload": "Photographs cannot reach the doctor now. They wait here and are sent later.",
    "transfer_refused": "Something cannot be sent. Call technical support.",
    "message_refused": "Something cannot be sent. Call technical support.",
    "camera_folder": "New photographs may not be arriving from the camera. Check its cable, or call technical support.",
    "camera_files": "Some of the camera's files cannot be read. Call technical support.",
    "camera_dates": "Photographs came with old dates, and were not taken for today's. Check the camera's clock.",
    "camera_orientation": "Left and right eyes look swapped. Check the camera's labels, or call technical support.",
    "lens": "There is dust on the camera's lens, where the rings are. Clean it.",
    "storage": "Results cannot be saved. Call technical support now.",
    "disk_low": "The disk is nearly full. Call technical support.",
    "over_budget": "The disk is nearly full. Call technical support.",
    "backup": "The backup is overdue. Check that its disk is plugged in, or call technical support.",
    "no_backup": "This machine has no backups. Go on screening, and tell technical support.",
    "put_back": "This machine was put back to an earlier day. Check the latest patients' details and tasks.",
    "name_shared": "Part of the appliance is not working. Call technical support.",
    "clock": "The clock is wrong. Set the date.",
    "bundle": "Part of the appliance is not working. Call technical support.",
    "other": "Part of the appliance is not working. Call technical support.",
}
PROBLEMS = {
    "not_found": "There is no such page. The record may have been erased.",
    "bad_form": "Something in the form cannot be read. Nothing was recorded.",
    "outdated": "This has changed since the page was shown. Nothing was recorded. Go back and look again.",
    "no_number": "Type the patient's number.",
    "no_photographs": "Tick the photographs that belong to this patient.",
    "number_taken": "That number belongs to a patient with another name. Nothing was changed.",
    "storage": "Results cannot be saved. Call technical support now.",
    "localhost": "Open this page as localhost.",
    "locked": "Too many wrong passwords. Wait a minute.",
    "log_in": "This page needs its password.",
}
# The letter speaks to the patient.
LETTER_HEADS = {
    "routine": "No referral is needed now",
    "refer": "Please see an eye doctor",
    "urgent": "Urgent: please see an eye doctor as soon as you can",
    "review": "A doctor must look at your photographs",
    "incomplete": "We need more photographs of your eyes",
    "withdrawn": "This visit has no result",
    "one_photograph": "This photograph shows no need for a referral",
}
LETTER_REASONS = {
    "both_eyes_clear": "No diabetic retinopathy that needs a referral was found in either eye.",
    "disease": "The photographs show signs of damage from diabetes. Treatment in time can save your sight.",
    "doctor": "A doctor found damage from diabetes in the photographs. Treatment in time can save your sight.",
    "other_finding": "A doctor looked at the photographs and wants an eye doctor to examine you.",
    "review_overdue": "The result was uncertain, and no doctor has answered in time. Your eyes need to be examined.",
    "ungradable": "The photographs were not clear enough. Your eyes need to be examined.",
    "one_eye": "Only one eye could be screened. Your eyes need to be examined.",
    "awaiting_doctor": "The result is uncertain. If you have not heard from us by {day}, ask the clinic.",
    "doctor_retake": "A doctor asks for new photographs. Please come back to the clinic.",
    "photograph": "The screening is not finished. Please come back to the clinic.",
    "withdrawn": "Please ask the clinic for a new screening.",
}
LETTER_EYES = {
    "routine": "No referral needed",
    "refer": "Needs to be examined",
    "review": "Uncertain",
    "retake": "Not clear enough",
    "disc_only": "Not clear enough",
    "missing": "No photograph",
}

_TABLES = (RESULTS, EYES, TASKS, STATES, QUESTIONS, REASONS, AUTOMATIC_REASONS, EVENTS, LINKS, ALARMS, PROBLEMS)
_LETTER = (LETTER_HEADS, LETTER_REASONS, LETTER_EYES)
TEXTS = (
    *(text for table in (*_TABLES, *_LETTER, MESSAGE_OF, FINDING_NAMES) for text in table.values()),
    *(*SENTENCES, ASKED, *GRADE_NAMES, NOT_A_DEVICE),
)
