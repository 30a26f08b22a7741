"""Find the intent of a typed command, with the tokenizer in the export."""

import csv
from itertools import product

import edgernn

VERBS = {
    "on": ["turn on", "switch on", "start", "power up"],
    "off": ["turn off", "switch off", "stop", "shut down"],
    "status": ["check", "how is", "tell me about", "report on"],
}
THINGS = ["the lamp", "the fan", "my heater", "the kitchen light", "the pump", "our radio"]
FORMS = ["{} {}", "Please {} {}.", "{} {}, now!", "Could you {} {}?"]

with open("commands.csv", "w", newline="", encoding="utf-8") as file:
    writer = csv.writer(file)
    writer.writerow(["command", "intent"])
    for intent, verbs in VERBS.items():
        writer.writerows([form.format(verb, thing), intent] for verb, thing, form in product(verbs, THINGS, FORMS))

trained = edgernn.train("commands.csv", "classify", "intent.keras", epochs=20)
edgernn.export("intent.keras", "intent")

stream = edgernn.load("intent")
print(trained["metrics"], stream.labels[stream.run("SHUT the garage door down").argmax()])
