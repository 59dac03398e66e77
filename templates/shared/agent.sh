#!/bin/sh
# A stand-in for your agent. It sends a ticket to the queue on the best card for it, and
# otherwise to the one that the instructions name. A real agent would read the task from
# standard input, and put the instructions and the cards into its prompt.
{
    printf '%s\n' "$EVOLVENET_CARDS"
    cat "$EVOLVENET_HARNESS/instructions.md" 2>/dev/null
    echo 'answer: general'
} | sed -n 's/^answer: //p' | head -n 1
