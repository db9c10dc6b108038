//! Checks an attribute against the function that it is on.

use quote::ToTokens;
use syn::{Error, Expr, Result, Type};

use crate::arguments::{ForEach, ValueClosure};
use crate::attribute::{AttributeKind, CacheAttribute, Key, NAME_VARIES};
use crate::function::{Function, argument_of};
use crate::{background_check, template, variables};

impl CacheAttribute {
    pub(crate) fn check(&self, function: &Function) -> Result<()> {
        if let Some(each) = &self.each {
            self.check_each(each, function)?;
        }
        if let Some(flag) = &self.background {
            if !function.is_async() {
                let message = "`background` loads on a task, so it needs an `async fn`; remove it, \
                               or call this function through `spawn_blocking` in one";
                return Err(Error::new(flag.span(), message));
            }
            background_check::check(function)?;
        }
        if let Some(target) = &self.target {
            check_cache(&target.cache, function)?;
            match &target.key {
                Key::Implicit => check_implicit_key(function)?,
                Key::FromArguments(key) => template::refuse_as_key(key, function)?,
                Key::FromResult(key) => self.check_key_from_result(key)?,
                Key::All => {}
            }
        }
        if let Some(error) = &self.not_found
            && argument_of("Option", &function.output).is_some()
        {
            let message = "`not_found` names an error, and this function has none; remove it, as \
                           `None` is a negative entry already";
            return Err(Error::new_spanned(error, message));
        }
        if let Some(unless) = &self.unless
            && !matches!(unless, Expr::Closure(_) | Expr::Path(_))
        {
            let message = "`unless` takes a closure over the value, as in `|list| list.is_empty()`; \
                           to test the arguments, use `condition`";
            return Err(Error::new_spanned(unless, message));
        }
        if let Some(condition @ Expr::Closure(_)) = &self.condition {
            let message = "`condition` takes a `bool` computed from the arguments; to test the \
                           result, use `unless`";
            return Err(Error::new_spanned(condition, message));
        }
        if self.kind == AttributeKind::Evict {
            return Ok(());
        }
        check_output(self.kind, function)
    }

    fn check_each(&self, each: &ForEach, function: &Function) -> Result<()> {
        let key = self.target.as_ref().map(|target| &target.key);
        let is_argument = matches!(each.list, Expr::Path(_)) && is_variable(&each.list, function);
        let refuse = |at: &dyn ToTokens, message| Err(Error::new_spanned(at, message));
        if !matches!(key, None | Some(Key::FromArguments(_))) {
            let message = "`for` needs a key for each item; add one such as `key = (tenant, id)`";
            refuse(&each.list, message)
        } else if self.kind == AttributeKind::Evict {
            Ok(())
        } else if !is_argument {
            let message = "name the argument that holds the ids, since the body is given the \
                           missing ones in it";
            refuse(&each.list, message)
        } else if let Some(flag) = &self.background {
            refuse(flag, "`for` conflicts with `background`; remove one")
        } else if let Some(error) = &self.not_found {
            let message = "`for` conflicts with `not_found`; remove it, as an id that the map \
                           leaves out is the negative entry";
            refuse(error, message)
        } else {
            Ok(())
        }
    }

    fn check_key_from_result(&self, key: &ValueClosure<Expr>) -> Result<()> {
        template::refuse(&key.tail)?;
        let message = if self.kind == AttributeKind::Cacheable {
            "`#[cacheable]` needs its key before the body runs; compute it from the arguments"
        } else if self.before {
            "a key from the result is not known before the body; remove `before`"
        } else if self.not_found.is_some() {
            "an error has no value to take this key from; remove `not_found`"
        } else {
            return Ok(());
        };
        Err(Error::new_spanned(&key.pattern, message))
    }
}

/// Whether the expression is one of the function's arguments, or a field of one.
fn is_variable(place: &Expr, function: &Function) -> bool {
    variables::root_of(place).is_some_and(|name| function.variable(name).is_some())
}

fn check_cache(cache: &Expr, function: &Function) -> Result<()> {
    if is_variable(cache, function) {
        return Err(Error::new_spanned(cache, NAME_VARIES));
    }
    Ok(())
}

fn check_implicit_key(function: &Function) -> Result<()> {
    if let Some(receiver) = function.signature.receiver() {
        let message = "a method must state its key, since its result may depend on `self`; add \
                       `key = ..` with all that it depends on, such as `(self.tenant, id)`";
        return Err(Error::new(receiver.self_token.span, message));
    }
    if let Some(span) = function.generic_span() {
        let message = "a generic function must state its key, since all its instantiations share \
                       the cache; add `key = ..` with a part that tells them apart";
        return Err(Error::new(span, message));
    }
    Ok(())
}

fn check_output(kind: AttributeKind, function: &Function) -> Result<()> {
    let success = argument_of("Result", &function.output);
    let success = success.as_ref().unwrap_or(&function.output);
    let optional = argument_of("Option", success);
    let mut parameters = function.signature.generics.type_params();
    let message = match &function.output {
        Type::ImplTrait(_) => "`impl Trait` cannot be rebuilt from the cache; name the type",
        Type::Reference(_) => "a reference cannot be cached; return an owned value or an `Arc`",
        _ if parameters.any(|parameter| Some(&parameter.ident) == function.bare_output()) => {
            "a bare type parameter could hide a `Result`, whose errors would be cached; return \
             `Result<T, E>` or `Option<T>`"
        }
        _ if optional.is_some_and(|it| argument_of("Result", &it).is_some()) => {
            "the errors of a `Result` inside an `Option` would be cached; return \
             `Result<Option<T>, E>`"
        }
        _ if kind == AttributeKind::Put
            && matches!(success, Type::Tuple(it) if it.elems.is_empty()) =>
        {
            let message = "`#[cache_put]` stores what the function returns, which is nothing; \
                           return the new value, or use `#[cache_evict]`";
            return Err(Error::new(function.signature.ident.span(), message));
        }
        _ => return Ok(()),
    };
    Err(Error::new_spanned(&function.output, message))
}
