//! `#[derive(Data)]` and `#[rankwire::test]`, which `rankwire` re-exports and documents.
//!
//! Invariant: the derive's expansion only lists fields or variants, and repeats the fields' bounds. The compiler supplies
//! every offset and checks every field's type.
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

use proc_macro2::{TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{DataEnum, DeriveInput, Error, Field, Fields, Result, parse_macro_input, parse_quote, parse_quote_spanned};

/// Implements `Data` for a struct or an enum with no fields, and `Receivable` if every field is.
#[proc_macro_derive(Data, attributes(data))]
pub fn derive_data(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(&parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

/// Makes a test of a function that takes the world, as in `#[rankwire::test(ranks = 4)]`. See `rankwire::testing`.
#[proc_macro_attribute]
pub fn test(options: proc_macro::TokenStream, function: proc_macro::TokenStream) -> proc_macro::TokenStream {
    test_attribute::expand(options.into(), function.into()).unwrap_or_else(Error::into_compile_error).into()
}

/// The wrapper in which a field travels, if it is marked `#[data(bytes)]` or `#[data(pod)]`.
fn wrapper(field: &Field) -> Result<Option<TokenStream>> {
    let (mut wrapper, span) = (None, field.ty.span());
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("data")) {
        attribute.parse_nested_meta(|option| {
            wrapper = Some(match () {
                () if option.path.is_ident("bytes") => quote_spanned!(span=> ::rankwire::__derive::AsBytes),
                () if option.path.is_ident("pod") => quote_spanned!(span=> ::rankwire::Pod),
                () => return Err(option.error("the options are `#[data(bytes)]` and `#[data(pod)]`")),
            });
            Ok(())
        })?;
    }
    Ok(wrapper)
}

/// What differs between the expansions for a struct and for an enum.
struct Bodies {
    shape: TokenStream,
    pack: TokenStream,
    blank: TokenStream,
    unpack: TokenStream,
    /// The types that must be `Data`.
    parts: Vec<TokenStream>,
}

fn of_struct(fields: &Fields) -> Result<Bodies> {
    let (members, mut parts, mut wraps, mut unwraps) = (Vec::from_iter(fields.members()), vec![], vec![], vec![]);
    for field in fields {
        let (declared, wrapper) = (&field.ty, wrapper(field)?);
        parts.push(match &wrapper {
            Some(wrapper) => quote_spanned!(declared.span()=> #wrapper<#declared>),
            None => quote!(#declared),
        });
        unwraps.push(wrapper.is_some().then(|| quote!(.0)));
        wraps.push(wrapper);
    }
    Ok(Bodies {
        shape: quote! {
            ::rankwire::__derive::Shape::structure::<Self>(&[
                #((::core::mem::offset_of!(Self, #members), <#parts as ::rankwire::Data>::SHAPE)),*
            ])
        },
        // A copy, since a field of a packed struct cannot be borrowed.
        pack: quote!(#(<#parts as ::rankwire::Data>::__pack(&#wraps({ __value.#members }), __into);)*),
        blank: quote!(Self { #(#members: <#parts as ::rankwire::Receivable>::__blank() #unwraps),* }),
        unpack: quote! {
            ::core::option::Option::Some(Self {
                #(#members: <#parts as ::rankwire::Receivable>::__unpack(__from)? #unwraps),*
            })
        },
        parts,
    })
}

/// The integer that an enum's `repr` names, or else that of C's enums.
fn discriminant_type(input: &DeriveInput) -> TokenStream {
    let reprs = input.attrs.iter().filter(|attribute| attribute.path().is_ident("repr"));
    let mut words = reprs.filter_map(|repr| Some(repr.meta.require_list().ok()?.tokens.clone())).flatten();
    let integer = words.find(|word| matches!(word, TokenTree::Ident(name) if name.to_string().starts_with(['i', 'u'])));
    integer.map_or(quote!(::core::primitive::i32), |integer| quote!(::core::primitive::#integer))
}

fn of_enum(input: &DeriveInput, enumeration: &DataEnum) -> Result<Bodies> {
    if let Some(variant) = enumeration.variants.iter().find(|variant| !matches!(variant.fields, Fields::Unit)) {
        let advice =
            "an enum with fields cannot derive `Data`: derive `serde`'s traits, and use the `_serialized` calls";
        return Err(Error::new_spanned(variant, advice));
    }
    let (variants, number) =
        (Vec::from_iter(enumeration.variants.iter().map(|it| &it.ident)), discriminant_type(input));
    let first =
        variants.first().ok_or_else(|| Error::new_spanned(&input.ident, "an enum with no variants has no values"))?;
    Ok(Bodies {
        shape: quote!({
            #(::core::assert!(
                Self::#variants as #number as i128 == Self::#variants as i128,
                "a discriminant does not fit an `i32`: give the enum a wider `repr`"
            );)*
            <#number as ::rankwire::Data>::SHAPE.standing_for::<Self>()
        }),
        pack: quote!(<#number as ::rankwire::Data>::__pack(&(*__value as #number), __into);),
        blank: quote!(Self::#first),
        unpack: quote! {
            match <#number as ::rankwire::Receivable>::__unpack(__from)? {
                #(__number if __number == Self::#variants as #number => ::core::option::Option::Some(Self::#variants),)*
                _ => ::core::option::Option::None,
            }
        },
        parts: Vec::new(),
    })
}

fn expand(input: &DeriveInput) -> Result<TokenStream> {
    let name = &input.ident;
    if let Some(misplaced) = input.attrs.iter().find(|attribute| attribute.path().is_ident("data")) {
        return Err(Error::new_spanned(misplaced, "`#[data(..)]` belongs on a field"));
    }
    let Bodies { shape, pack, blank, unpack, parts } = match &input.data {
        syn::Data::Struct(structure) => of_struct(&structure.fields)?,
        syn::Data::Enum(enumeration) => of_enum(input, enumeration)?,
        syn::Data::Union(_) => {
            return Err(Error::new_spanned(name, "a union cannot derive `Data`: hold it in a `#[data(bytes)]` field"));
        }
    };

    let mut sendable = input.generics.clone();
    sendable.make_where_clause().predicates.push(parse_quote! {
        Self: ::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync + 'static
    });
    let mut receivable = sendable.clone();
    for part in parts {
        sendable
            .make_where_clause()
            .predicates
            .push(parse_quote_spanned!(part.span()=> #part: ::rankwire::__derive::Field));
        // Under `for`, a bound that does not hold leaves the struct unreceivable instead of being an error.
        receivable.make_where_clause().predicates.push(parse_quote!(for<'__any> #part: ::rankwire::Receivable));
    }

    let (parameters, arguments, if_sendable) = sendable.split_for_impl();
    let if_receivable = &receivable.where_clause;
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters ::rankwire::Data for #name #arguments #if_sendable {
            type Item = Self;
            const SHAPE: ::rankwire::__derive::Shape = #shape;

            fn __pack(__value: &Self, __into: &mut ::std::vec::Vec<::core::primitive::u8>) {
                #pack
            }
        }
        #[automatically_derived]
        unsafe impl #parameters ::rankwire::Receivable for #name #arguments #if_receivable {
            fn __blank() -> Self {
                #blank
            }

            fn __unpack(__from: &mut &[::core::primitive::u8]) -> ::core::option::Option<Self> {
                #unpack
            }
        }
    })
}
