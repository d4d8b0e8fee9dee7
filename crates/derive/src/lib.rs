//! `#[derive(Data)]` and `#[rankwire::test]`, which `rankwire` re-exports and documents.
//!
//! Invariant: the derive's expansion only lists fields and repeats their bounds. The compiler supplies every offset and
//! checks every field's type.
//!
//! ```
//! #[derive(Clone, Copy, rankwire::Data)]
//! struct Particle {
//!     position: [f64; 3],
//!     charge: i8,
//! }
//! assert_eq!(rankwire::packed_size::<Particle>(), 25);
//! ```

mod test_attribute;

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{DeriveInput, Error, Field, Result, parse_macro_input, parse_quote};

/// Implements `Data` for a struct, and `Receivable` if every field is.
#[proc_macro_derive(Data, attributes(data))]
pub fn derive_data(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(&parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

/// Makes a test of a function that takes the world, as in `#[rankwire::test(ranks = 4)]`. See `rankwire::testing`.
#[proc_macro_attribute]
pub fn test(options: proc_macro::TokenStream, function: proc_macro::TokenStream) -> proc_macro::TokenStream {
    test_attribute::expand(options.into(), function.into()).unwrap_or_else(Error::into_compile_error).into()
}

/// Whether the field is marked `#[data(bytes)]`.
fn travels_as_bytes(field: &Field) -> Result<bool> {
    let mut marked = false;
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("data")) {
        attribute.parse_nested_meta(|option| {
            marked = option.path.is_ident("bytes");
            if marked { Ok(()) } else { Err(option.error("the only option is `#[data(bytes)]`")) }
        })?;
    }
    Ok(marked)
}

fn expand(input: &DeriveInput) -> Result<TokenStream> {
    let name = &input.ident;
    let syn::Data::Struct(structure) = &input.data else {
        let advice = "only a struct can derive `Data`: send a number, or hold this in a `#[data(bytes)]` field";
        return Err(Error::new_spanned(name, advice));
    };
    if let Some(misplaced) = input.attrs.iter().find(|attribute| attribute.path().is_ident("data")) {
        return Err(Error::new_spanned(misplaced, "`#[data(bytes)]` belongs on a field"));
    }

    let mut sendable = input.generics.clone();
    sendable.make_where_clause().predicates.push(parse_quote! {
        Self: ::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync + 'static
    });
    let mut receivable = sendable.clone();
    let mut fields = Vec::new();
    for (field, member) in structure.fields.iter().zip(structure.fields.members()) {
        let declared = &field.ty;
        let carried = match travels_as_bytes(field)? {
            true => quote_spanned!(declared.span()=> ::rankwire::__derive::AsBytes<#declared>),
            false => quote!(#declared),
        };
        sendable.make_where_clause().predicates.push(parse_quote!(#carried: ::rankwire::Data));
        // Under `for`, a bound that does not hold leaves the struct unreceivable instead of being an error.
        receivable.make_where_clause().predicates.push(parse_quote!(for<'__any> #carried: ::rankwire::Receivable));
        fields.push(quote!((::core::mem::offset_of!(Self, #member), <#carried as ::rankwire::Data>::SHAPE)));
    }

    let (parameters, arguments, if_sendable) = sendable.split_for_impl();
    let if_receivable = &receivable.where_clause;
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters ::rankwire::Data for #name #arguments #if_sendable {
            type Item = Self;
            const SHAPE: ::rankwire::__derive::Shape =
                ::rankwire::__derive::Shape::structure::<Self>(&[#(#fields),*]);
        }
        #[automatically_derived]
        unsafe impl #parameters ::rankwire::Receivable for #name #arguments #if_receivable {}
    })
}
