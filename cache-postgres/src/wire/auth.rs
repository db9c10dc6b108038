//! Answers the server's requests for a password.

use pgwire_replication::protocol::messages::{auth, parse_auth_request};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};

use super::server::Server;
use crate::error::FeedError;

pub(super) struct Login<'a> {
    server: &'a Server,
    /// A SCRAM exchange in which the server has yet to prove that it knows the password too.
    scram: Option<ScramSha256>,
}

impl<'a> Login<'a> {
    pub(super) fn new(server: &'a Server) -> Self {
        Self {
            server,
            scram: None,
        }
    }

    /// The body of the message that answers `request`, if it needs an answer.
    pub(super) fn answer(&mut self, request: &[u8]) -> Result<Option<Vec<u8>>, FeedError> {
        let malformed = || FeedError::malformed("a login request");
        let refused = |error| FeedError::setup(format!("SCRAM failed: {error}"));
        let (method, data) = parse_auth_request(request).map_err(|_| malformed())?;
        let answer = match (method, self.scram.take()) {
            (auth::OK, None) => return Ok(None),
            (auth::CLEARTEXT_PASSWORD, None) => [self.password()?, b"\0"].concat(),
            (auth::MD5_PASSWORD, None) => {
                let salt = data.try_into().map_err(|_| malformed())?;
                let hash = md5_hash(self.server.user.as_bytes(), self.password()?, salt);
                [hash.as_bytes(), b"\0"].concat()
            }
            (auth::SASL, None) => {
                let scram = ScramSha256::new(self.password()?, ChannelBinding::unsupported());
                let first = self.scram.insert(scram).message();
                let length = u32::try_from(first.len()).map_err(|_| malformed())?;
                [
                    SCRAM_SHA_256.as_bytes(),
                    b"\0",
                    &length.to_be_bytes(),
                    first,
                ]
                .concat()
            }
            (auth::SASL_CONTINUE, Some(mut scram)) => {
                scram.update(data).map_err(refused)?;
                self.scram.insert(scram).message().to_vec()
            }
            (auth::SASL_FINAL, Some(mut scram)) => {
                scram.finish(data).map_err(refused)?;
                return Ok(None);
            }
            (_, Some(_)) => return Err(malformed()),
            (_, None) => {
                let message = "the server asks for a login method other than a password";
                return Err(FeedError::setup(message));
            }
        };
        Ok(Some(answer))
    }

    pub(super) fn finish(self) -> Result<(), FeedError> {
        match self.scram {
            Some(_) => Err(FeedError::setup("the server did not finish SCRAM")),
            None => Ok(()),
        }
    }

    fn password(&self) -> Result<&'a [u8], FeedError> {
        let missing = || FeedError::setup("the server asks for a password, and the URL has none");
        let password = self.server.password.as_ref().ok_or_else(missing)?;
        Ok(password.as_bytes())
    }
}
