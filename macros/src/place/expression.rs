//! Works out the form of an expression.

use super::access::Guard;
use super::element::is_compound;
use super::form::{Form, Sum, Symbol, hash};
use super::walk::{Binding, Event, Walker};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{BinOp, Expr, Item, parse_quote};

impl Walker<'_, '_> {
    /// Rewrites an expression, and gives its form.
    pub fn expr(&mut self, expr: &mut Expr) -> Form {
        if let Some(form) = self.element(expr).or_else(|| self.control(expr)) {
            return form;
        }
        match expr {
            Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(number), .. }) => {
                number.base10_parse::<i64>().map_or_else(|_| self.derived([]), Form::from)
            }
            Expr::Lit(_) | Expr::Const(_) => self.derived([]),
            Expr::Path(path) => self.path(path),
            Expr::Paren(syn::ExprParen { expr: inner, .. })
            | Expr::Group(syn::ExprGroup { expr: inner, .. }) => self.expr(inner),
            Expr::Cast(cast) => {
                let form = self.expr(&mut cast.expr);
                let wide = ["usize", "isize", "u64", "i64", "u32", "i32"]
                    .contains(&&*cast.ty.to_token_stream().to_string());
                if wide { form } else { self.derived([&form]) }
            }
            Expr::Binary(binary) => self.binary(binary),
            Expr::Assign(assign) => {
                let value = self.apart(|walker| walker.expr(&mut assign.right));
                let target = self.expr(&mut assign.left);
                let form = self.derived([&value, &target]);
                self.assign(&assign.left, &form);
                form
            }
            Expr::Reference(syn::ExprReference { mutability: Some(_), expr: inner, .. })
            | Expr::RawAddr(syn::ExprRawAddr { expr: inner, .. }) => {
                self.assign(inner, &Form::Varying);
                self.expr(inner);
                Form::Varying
            }
            Expr::Call(_) | Expr::MethodCall(_) => self.any_call(expr),
            Expr::Macro(call) => {
                let (form, check) = self.macro_call(&call.mac, false);
                if let Some(check) = check {
                    // Not a block, which would end the lives of the macro's temporaries.
                    *expr = parse_quote!(({ #check }, #expr).1);
                }
                form
            }
            Expr::Async(later) => {
                let mark = self.events.len();
                self.under(&Form::Varying, Guard::default(), |walker| {
                    walker.block(&mut later.block)
                });
                if self
                    .events
                    .drain(mark..)
                    .any(|event| matches!(event, Event::Access(_) | Event::Collective(_)))
                {
                    self.refuse(
                        later.async_token.span,
                        "an `async` block cannot touch shared memory",
                    );
                }
                Form::Varying
            }
            // These only put their operands together, or take them apart.
            Expr::Array(_)
            | Expr::Field(_)
            | Expr::Index(_)
            | Expr::Range(_)
            | Expr::Reference(_)
            | Expr::Repeat(_)
            | Expr::Struct(_)
            | Expr::Tuple(_)
            | Expr::Unary(_) => {
                let parts = self.operands(expr);
                self.derived(&parts)
            }
            _ => {
                self.operands(expr);
                Form::Varying
            }
        }
    }

    fn operands(&mut self, expr: &mut Expr) -> Vec<Form> {
        struct Operands<'w, 'a, 'm>(&'w mut Walker<'a, 'm>, Vec<Form>);
        impl VisitMut for Operands<'_, '_, '_> {
            fn visit_expr_mut(&mut self, operand: &mut Expr) {
                self.1.push(self.0.expr(operand));
            }
        }
        let mut operands = Operands(self, Vec::new());
        visit_mut::visit_expr_mut(&mut operands, expr);
        operands.1
    }

    fn path(&mut self, path: &syn::ExprPath) -> Form {
        let text = path.to_token_stream().to_string();
        let items = &self.context.module.items;
        match path.path.get_ident().and_then(|name| self.variable(name)) {
            Some(Binding::Value(form)) => form,
            Some(Binding::Mutable(number) | Binding::Partial(number))
                if self.findings.varying.contains(&number) =>
            {
                Form::Varying
            }
            Some(Binding::Mutable(number)) => {
                Symbol::Changing(hash((self.seed, number, self.version))).into()
            }
            Some(Binding::Partial(_)) => Form::Partial,
            Some(Binding::Input) => self.derived([]),
            Some(Binding::Buffer(_)) => {
                self.events.push(Event::Collective(path.span()));
                Form::Varying
            }
            None if text == "self" => Form::Varying,
            None if text == self.threads_text => Symbol::Threads.into(),
            None if path.path.segments.last().is_some_and(|last| {
                self.context.summaries.contains_key(&last.ident.to_string())
            }) =>
            {
                path.path
                    .segments
                    .iter()
                    .for_each(|last| self.context.escapes(&last.ident.to_string()));
                Form::Varying
            }
            None if self.maybe_variables.contains(&text) => Form::Varying,
            // In a helper, a generic parameter may be another constant at each call.
            None if self.runs_once
                || items.iter().any(
                    |item| matches!(item, Item::Const(constant) if constant.ident == text),
                ) =>
            {
                Symbol::Fixed(hash(text)).into()
            }
            None => Symbol::Changing(hash((self.seed, text))).into(),
        }
    }

    fn binary(&mut self, binary: &mut syn::ExprBinary) -> Form {
        let (left, right) = (self.expr(&mut binary.left), self.expr(&mut binary.right));
        if is_compound(&binary.op) {
            let form = self.derived([&left, &right]);
            self.assign(&binary.left, &form);
            return form;
        }
        let times = |factor: Option<i64>, sum: &Sum| Sum::default().plus(factor?, sum);
        let exact = left.sum().zip(right.sum()).and_then(|(a, b)| match binary.op {
            BinOp::Add(_) => a.plus(1, b).map(Form::Sum),
            BinOp::Sub(_) => a.plus(-1, b).map(Form::Sum),
            BinOp::Shl(_) => times(
                right.constant().filter(|shift| (0..32).contains(shift)).map(|shift| 1 << shift),
                a,
            )
            .map(Form::Sum),
            BinOp::BitXor(_) if left.is_thread() => {
                right.constant().map(|mask| Symbol::Thread(mask).into())
            }
            BinOp::Mul(_) => times(left.constant(), b)
                .or(times(right.constant(), a))
                .map(Form::Sum)
                .or_else(|| {
                    let of_block = a.is_multiple_of_block(self.threads)
                        || b.is_multiple_of_block(self.threads);
                    (of_block && left.is_uniform() && right.is_uniform())
                        .then(|| Symbol::Multiple(self.unknown()).into())
                }),
            _ => None,
        });
        exact.unwrap_or_else(|| self.derived([&left, &right]))
    }
}
