//! The host withholds from our core every header that is not on the list, so the list must follow the core's source.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use mcp_bridge_common::headers::{MCP_PREFIX, READ_BY_CORE};

/// What stands before a header's name where the core looks for one, or gives it a constant.
const LOOK_UPS: [&str; 4] = ["header(&", "header(headers", "|(name, _)| name ==", "_HEADER: &str ="];

#[test]
fn the_list_has_the_headers_that_the_core_reads_and_no_others() {
    let mut named = BTreeSet::new();
    collect_names(Path::new("../guest/src"), &mut named);
    named.retain(|name| !name.starts_with(MCP_PREFIX));
    assert_eq!(named, BTreeSet::from(READ_BY_CORE.map(String::from)));
}

fn collect_names(path: &Path, named: &mut BTreeSet<String>) {
    if path.is_dir() {
        // At the edge the core gets every header.
        let entries = fs::read_dir(path).unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != "edge");
        return entries.for_each(|entry| collect_names(&entry.path(), named));
    }
    let source = fs::read_to_string(path).unwrap();
    for rest in LOOK_UPS.iter().flat_map(|look_up| source.split(look_up).skip(1)) {
        let arguments = rest.split([')', ';']).next().unwrap();
        named.extend(arguments.split('"').nth(1).map(String::from));
    }
}
