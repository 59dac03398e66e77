// Finds the order number in a text. Arguments: text.
fn run(args) {
    first_match(args.text, "[0-9]{4,}") ?? "none"
}
