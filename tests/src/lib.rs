//! Servers, faults and checkers that the tests share.
