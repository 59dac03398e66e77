// The answer is the tool that the reply names first, with spaces or with underscores.
fn transform(output, task) {
    let said = output.to_lower();
    said.replace("_", " ");
    let best = ();
    let first = said.len();
    for tool in first_match(task.input, "Tools: (.*)").split(", ") {
        let name = tool.to_lower();
        name.replace("_", " ");
        let at = said.index_of(name);
        if at >= 0 && (at < first || at == first && tool.len() > best.len()) {
            best = tool;
            first = at;
        }
    }
    best
}
