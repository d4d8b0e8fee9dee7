//! Networks, plans and searches, against counts made the slow way.

mod networks;
mod omeinsum;
mod oracle;
mod plans;
mod searches;
