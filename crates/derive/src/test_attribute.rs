//! `#[rankwire::test(ranks = N)]`: a `#[test]` that hands the function to `rankwire::testing::run`.

use proc_macro2::{Group, TokenStream};
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Error, Ident, Result, Token, Visibility};

fn ranks(options: ParseStream<'_>) -> Result<TokenStream> {
    match (options.parse::<Ident>(), options.parse::<Token![=]>()) {
        (Ok(name), Ok(_)) if name == "ranks" && !options.is_empty() => options.parse(),
        _ => Err(options.error("say how many ranks run the test, as in `#[rankwire::test(ranks = 4)]`")),
    }
}

pub fn expand(options: TokenStream, function: TokenStream) -> Result<TokenStream> {
    let ranks = ranks.parse2(options)?;
    // The body stays tokens, which spares every user the build of a parser for all of Rust.
    let rewrite = |input: ParseStream<'_>| {
        let attributes = input.call(Attribute::parse_outer)?;
        let (_, _, name): (Visibility, Token![fn], Ident) = (input.parse()?, input.parse()?, input.parse()?);
        let parameters: Group = input.parse()?;
        if parameters.stream().is_empty() {
            return Err(Error::new(parameters.span(), "the test must take the world, as in `world: &rankwire::Comm`"));
        }
        let unwrap = input.peek(Token![->]).then(|| quote!(?));
        let rest: TokenStream = input.parse()?;
        Ok(quote! {
            #[::core::prelude::v1::test]
            #(#attributes)*
            fn #name() {
                fn #name #parameters #rest
                ::rankwire::testing::run(#ranks, |__world| {
                    #name(__world) #unwrap;
                    ::core::result::Result::Ok(())
                });
            }
        })
    };
    rewrite.parse2(function)
}
