//! The names in a function's targets, for the impact map. The runtime looks them up, so nothing
//! here can keep a program from compiling.

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::{Block, Expr, Pat, Path, Stmt, Token, Type};

use super::{Runtime, generate};
use crate::function::Function;
use crate::function::inputs::{Role, arguments};
use crate::options::source;

/// Methods whose result names what their argument does, and those that keep their receiver's.
const MAPPERS: &str = "map flat_map filter_map and_then then then_some";
const KEEPERS: &str =
    "as_ref clone cloned collect copied filter flatten into_iter iter to_owned to_vec";
const WRAPPERS: &str = "Some each All Arc Box BTreeSet HashSet Option Vec VecDeque";
const CONSTRUCTORS: &str = "all new from default";

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|other| other == word)
}

/// A slice with a `Mention` for each target in these expressions.
pub(super) fn of<'a>(
    targets: impl IntoIterator<Item = &'a Expr>,
    function: &Function,
    runtime: &Runtime,
) -> TokenStream {
    let mut walk = Walk {
        function,
        ok: None,
        found: Vec::new(),
    };
    for target in targets {
        walk.ok = match target {
            Expr::Closure(closure) => closure.inputs.first().and_then(binding),
            _ => None,
        };
        walk.expr(target);
    }
    let mentions = walk.found.iter();
    let mentions =
        mentions.map(|(path, text)| generate!(#runtime::__private::Mention(#path, #text)));
    generate!(&[#(#mentions),*])
}

/// The parts of a target that name a cluster in every call: a type that is built in place, or an
/// argument of a plain type. Anything else may be `None` or empty, or depend on a condition.
pub(super) fn unconditional<'a>(target: &'a Expr, function: &Function) -> Vec<&'a Expr> {
    let is_type = |path: &Path| {
        let name = path
            .segments
            .last()
            .map(|segment| segment.ident.to_string());
        name.is_some_and(|name| name.starts_with(char::is_uppercase) && !is_among(&name, WRAPPERS))
    };
    let is_unconditional = match target {
        Expr::Paren(inner) => return unconditional(&inner.expr, function),
        Expr::Group(inner) => return unconditional(&inner.expr, function),
        Expr::Reference(inner) => return unconditional(&inner.expr, function),
        Expr::Tuple(tuple) => {
            let parts = tuple.elems.iter();
            return parts
                .flat_map(|part| unconditional(part, function))
                .collect();
        }
        Expr::Struct(_) => true,
        Expr::Call(call) => matches!(&*call.func, Expr::Path(callee) if is_type(&callee.path)),
        Expr::Path(name) => {
            let mut inputs = function.inputs.iter();
            let input = inputs.find(|input| name.path.is_ident(&input.name));
            let ty = input.map(|input| match &input.ty {
                Type::Reference(inner) => &*inner.elem,
                ty => ty,
            });
            match ty {
                Some(ty) => matches!(ty, Type::Path(ty) if is_type(&ty.path)),
                None => name.path.segments.len() == 1 && is_type(&name.path),
            }
        }
        _ => false,
    };
    Vec::from_iter(is_unconditional.then_some(target))
}

/// The argument of each `depends_on(..)` that is written in the body itself.
pub(super) fn dependencies(body: TokenStream) -> Vec<Expr> {
    let (mut found, mut is_next) = (Vec::new(), false);
    for token in body {
        match &token {
            TokenTree::Group(group) if is_next && group.delimiter() == Delimiter::Parenthesis => {
                found.extend(list(group.stream()).into_iter().flatten());
            }
            TokenTree::Group(group) => found.extend(dependencies(group.stream())),
            _ => {}
        }
        is_next = matches!(&token, TokenTree::Ident(name) if name == "depends_on");
    }
    found
}

fn list(tokens: TokenStream) -> Option<Punctuated<Expr, Token![,]>> {
    syn::parse::Parser::parse2(Punctuated::parse_terminated, tokens).ok()
}

fn binding(pattern: &Pat) -> Option<&Ident> {
    match pattern {
        Pat::Ident(name) => Some(&name.ident),
        Pat::Type(typed) => binding(&typed.pat),
        _ => None,
    }
}

/// The `T` of a `Result<T, ..>` or of an alias with such a name, and any other type as it is.
fn success(output: &Type) -> &Type {
    match output {
        Type::Group(inner) => success(&inner.elem),
        Type::Path(name) if maker(&name.path).ends_with("Result") => {
            arguments(&name.path).next().unwrap_or(output)
        }
        _ => output,
    }
}

struct Walk<'a> {
    function: &'a Function,
    /// Within a `|ok| ..` target, its name for the function's result.
    ok: Option<&'a Ident>,
    found: Vec<(String, String)>,
}

impl Walk<'_> {
    fn expr(&mut self, expr: &Expr) {
        match expr {
            Expr::Paren(inner) => self.expr(&inner.expr),
            Expr::Group(inner) => self.expr(&inner.expr),
            Expr::Reference(inner) => self.expr(&inner.expr),
            Expr::Closure(closure) => self.expr(&closure.body),
            Expr::Tuple(tuple) => self.all(&tuple.elems),
            Expr::Array(array) => self.all(&array.elems),
            Expr::Match(choice) => self.all(choice.arms.iter().map(|arm| &*arm.body)),
            Expr::Block(inner) => self.block(&inner.block, expr),
            Expr::If(choice) => {
                self.block(&choice.then_branch, expr);
                self.all(choice.else_branch.iter().map(|(_, branch)| &**branch));
            }
            Expr::Macro(call) if call.mac.path.is_ident("vec") => {
                match list(call.mac.tokens.clone()) {
                    Some(items) => self.all(&items),
                    None => self.add("", expr),
                }
            }
            Expr::Struct(value) => self.add(&maker(&value.path), expr),
            Expr::Call(call) => match &*call.func {
                Expr::Path(callee) => match maker(&callee.path) {
                    path if is_among(last(&path), WRAPPERS) => self.all(&call.args),
                    path => self.add(&path, expr),
                },
                _ => self.add("", expr),
            },
            Expr::MethodCall(call) => match call.method.unraw().to_string() {
                method if is_among(&method, MAPPERS) => self.all(&call.args),
                method if is_among(&method, KEEPERS) => self.expr(&call.receiver),
                method if method == "chain" => {
                    self.all([&*call.receiver].into_iter().chain(&call.args))
                }
                method => self.add(&method, expr),
            },
            Expr::Path(name) if name.path.is_ident("None") => {}
            Expr::Path(name) if self.ok.is_some_and(|ok| name.path.is_ident(ok)) => {
                self.ty(success(&self.function.output), expr);
            }
            Expr::Path(name) => {
                let mut inputs = self.function.inputs.iter();
                match inputs
                    .find(|input| input.role == Role::Argument && name.path.is_ident(&input.name))
                {
                    Some(argument) => self.ty(&argument.ty, expr),
                    None => self.add(&maker(&name.path), expr),
                }
            }
            _ => self.add("", expr),
        }
    }

    fn all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) {
        exprs.into_iter().for_each(|expr| self.expr(expr));
    }

    fn block(&mut self, block: &Block, whole: &Expr) {
        match block.stmts.last() {
            Some(Stmt::Expr(value, None)) => self.expr(value),
            _ => self.add("", whole),
        }
    }

    /// The declared type of `expr`, which is an argument or the result.
    fn ty(&mut self, ty: &Type, expr: &Expr) {
        match ty {
            Type::Reference(inner) => self.ty(&inner.elem, expr),
            Type::Group(inner) => self.ty(&inner.elem, expr),
            Type::Slice(inner) => self.ty(&inner.elem, expr),
            Type::Array(inner) => self.ty(&inner.elem, expr),
            Type::Tuple(tuple) => tuple.elems.iter().for_each(|ty| self.ty(ty, expr)),
            Type::Path(name) => {
                let path = maker(&name.path);
                if is_among(last(&path), WRAPPERS)
                    && let Some(item) = arguments(&name.path).next()
                {
                    return self.ty(item, expr);
                }
                self.add(&path, expr);
            }
            _ => self.add("", expr),
        }
    }

    fn add(&mut self, path: &str, expr: &Expr) {
        self.found.push((path.into(), source(expr)));
    }
}

/// The path without generics. For a variant or a constructor, the path of its type.
fn maker(path: &Path) -> String {
    let names = path
        .segments
        .iter()
        .map(|segment| segment.ident.unraw().to_string());
    let mut names: Vec<_> = names.collect();
    let is_type = |name: &str| name.starts_with(char::is_uppercase);
    if let [.., owner, item] = &*names
        && is_type(owner)
        && item != "Some"
        && (is_type(item) || is_among(item, CONSTRUCTORS))
    {
        names.pop();
    }
    names.join("::")
}

fn last(path: &str) -> &str {
    path.rsplit("::").next().unwrap_or(path)
}
