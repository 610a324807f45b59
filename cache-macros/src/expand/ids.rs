//! Lets a cluster own an input, such as a `String`, that the body needs too.

use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Type};

use super::key::is_builtin;
use super::{Runtime, generate};
use crate::function::Function;
use crate::function::inputs::{Role, bare_type, is_named};

/// The target, in which each id that is an input or a field of one is a clone of it.
pub(super) fn cloned(target: &Expr, function: &Function, runtime: &Runtime) -> Expr {
    let mut target = target.clone();
    Ids { function, runtime }.visit_expr_mut(&mut target);
    target
}

struct Ids<'a> {
    function: &'a Function,
    runtime: &'a Runtime<'a>,
}

impl VisitMut for Ids<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        let is_type = |callee: &Expr| {
            matches!(callee, Expr::Path(callee) if callee.path.segments.last()
                .is_some_and(|last| last.ident.to_string().starts_with(char::is_uppercase)))
        };
        match expr {
            Expr::Call(call) if is_type(&call.func) => {
                call.args.iter_mut().for_each(|id| self.clone_id(id));
            }
            Expr::Struct(value) => {
                for field in &mut value.fields {
                    if self.may_move(&field.expr, false) {
                        field.colon_token.get_or_insert_default();
                    }
                    self.clone_id(&mut field.expr);
                }
            }
            // In any other expression a name may be a new variable's.
            Expr::Array(_) | Expr::Group(_) | Expr::Paren(_) | Expr::Tuple(_) => {
                visit_mut::visit_expr_mut(self, expr);
            }
            _ => {}
        }
    }
}

impl Ids<'_> {
    fn clone_id(&mut self, id: &mut Expr) {
        if !self.may_move(id, false) {
            return self.visit_expr_mut(id);
        }
        let runtime = self.runtime.at(id.span());
        let copy = generate!(at id.span() => #runtime::__private::Probe::of(&#id).copy(&#id));
        *id = Expr::Verbatim(copy);
    }

    /// Whether naming this would move out of an input.
    fn may_move(&self, place: &Expr, is_field: bool) -> bool {
        match place {
            Expr::Group(inner) => self.may_move(&inner.expr, is_field),
            Expr::Field(field) => self.may_move(&field.base, true),
            Expr::MethodCall(call) => is_field && self.may_move(&call.receiver, true),
            Expr::Path(name) => self.function.inputs.iter().any(|input| {
                let is_copy = matches!(bare_type(&input.ty), Type::Reference(_))
                    || (is_builtin(&input.ty) && !is_named(&input.ty, "String"));
                name.path.is_ident(&input.name)
                    && (is_field || input.role == Role::Part || !is_copy)
            }),
            _ => false,
        }
    }
}
