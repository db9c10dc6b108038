//! `examples/sql-blog`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use cache_sqlx_tests::eventually;

use crate::rig::Database;

struct Service(Child);

impl Drop for Service {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[tokio::test]
async fn the_example_shows_its_own_writes_and_those_of_others() {
    let database = Database::start("").await;
    let mut command = Command::new(env!("CARGO_BIN_EXE_sql-blog-under-test"));
    command
        .env("DATABASE_URL", database.server.url())
        .env("PORT", "0");
    let mut service = Service(command.stdout(Stdio::piped()).spawn().unwrap());
    let mut output = BufReader::new(service.0.stdout.take().unwrap()).lines();
    let line = output.next().unwrap().unwrap();
    let request = |request: &str| {
        let mut socket = TcpStream::connect(line.rsplit_once("http://").unwrap().1).unwrap();
        write!(socket, "{request} HTTP/1.0\r\n\r\n").unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        response
    };
    assert!(
        request("GET /articles?viewer=2").contains(r#""author":"Ann","likes":0,"liked":false"#)
    );
    request("PUT /articles/1/likes/2");
    assert!(request("GET /articles?viewer=2").contains(r#""author":"Ann","likes":1,"liked":true"#));
    assert!(request("GET /articles/1").contains("Ann"));
    database
        .run("UPDATE users SET name = 'Anna' WHERE id = 1")
        .await;
    eventually("the new name shows", async || {
        request("GET /articles/1").contains("Anna")
    })
    .await;
}
