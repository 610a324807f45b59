//! Imports run one way: no two of the crate's modules depend on each other, even through others.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const FEATURES: [&str; 4] = ["admin", "bloom", "journal", "write_behind"];

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty())
}

/// The code of a file or folder, without its comments and tests.
fn code(path: &Path) -> String {
    if path.is_dir() {
        let files = fs::read_dir(path).unwrap();
        return files.map(|file| code(&file.unwrap().path())).collect();
    }
    let is_test = path.ends_with("tests.rs");
    let text = fs::read_to_string(path).unwrap();
    let lines = text
        .lines()
        .take_while(|line| !is_test && *line != "mod tests {");
    lines
        .filter(|line| !line.trim().starts_with("//"))
        .collect()
}

/// For each module, those that it names, directly or through a name that the root exports.
fn imports() -> BTreeMap<String, BTreeSet<String>> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = code(&source.join("lib.rs"));
    let mut homes = BTreeMap::new();
    for export in root.split("pub use ").skip(1) {
        let (module, names) = export.split_once("::").unwrap();
        homes.extend(words(names.split(';').next().unwrap()).map(|name| (name, module)));
    }
    let mut imports = BTreeMap::new();
    for path in fs::read_dir(&source)
        .unwrap()
        .map(|file| file.unwrap().path())
    {
        let (module, code) = (path.file_stem().unwrap().to_str().unwrap(), code(&path));
        let mut named = BTreeSet::new();
        for rest in code.split("crate::").skip(1) {
            let names: Vec<_> = match rest.strip_prefix('{') {
                Some(list) => words(list.split('}').next().unwrap()).collect(),
                None => words(rest).take(1).collect(),
            };
            named.extend(
                names
                    .iter()
                    .map(|name| homes.get(name).unwrap_or(name).to_string()),
            );
        }
        named.remove(module);
        imports.insert(module.to_owned(), named);
    }
    imports
}

#[test]
fn the_modules_form_no_cycle() {
    let mut left = imports();
    while let Some(leaf) = (left.keys())
        .find(|module| left[*module].iter().all(|other| !left.contains_key(other)))
        .cloned()
    {
        left.remove(&leaf);
    }
    assert!(
        left.is_empty(),
        "some of these import each other: {left:#?}"
    );
}

#[test]
fn no_module_but_the_admin_names_an_optional_feature() {
    for (module, named) in imports().into_iter().filter(|(name, _)| name != "admin") {
        let feature = FEATURES.iter().find(|feature| named.contains(**feature));
        assert_eq!(feature, None, "{module}");
    }
}
