#include "runner/base/secrets.h"

#include <gtest/gtest.h>

namespace tinyprof::test {
namespace {

using Words = std::vector<std::string>;

std::string masked_argument(const std::string& argument) {
  return runner::Secrets().masked(Words{"program", argument})[1];
}

TEST(Secrets, AValueIsMaskedByItsName) {
  for (const char* name :
       {"--password", "PGPASSWORD", "MYSQL_PWD", "GITHUB_TOKEN", "--api-key", "--apiKey", "-Ddb.passwd",
        "AWS_SECRET_ACCESS_KEY", "--client_secret", "SECRET_KEY_BASE", "--token", "DB_PASS"}) {
    EXPECT_EQ(masked_argument(std::string(name) + "=a b=c"), std::string(name) + "=***");
  }
}

TEST(Secrets, OtherValuesStay) {
  for (const char* argument : {"--key=2", "--max-tokens=100", "--tokenizer=bpe", "--author=somebody", "--keyboard=us",
                               "PWD=/home/a/b", "--passes=inline,dce", "--password-file=/run/secret",
                               "--monkey=business", "--token=", "token", "http://host:80/a@b"}) {
    EXPECT_EQ(masked_argument(argument), argument);
  }
}

TEST(Secrets, TheyAreFoundInsideAnArgumentToo) {
  EXPECT_EQ(masked_argument("--env=API_KEY=abc"), "--env=API_KEY=***");
  EXPECT_EQ(masked_argument("host=db password=abc user=me"), "host=db password=*** user=me");
  EXPECT_EQ(masked_argument("postgres://me:abc@db/x?token=def&a=1"), "postgres://me:***@db/x?token=***&a=1");
  EXPECT_EQ(masked_argument("Authorization: Bearer abc"), "Authorization: ***");
  EXPECT_EQ(runner::Secrets().masked(Words{"sh", "-c", "TOKEN='a b' run --secret x; --password=\"c d\" next"})[2],
            "TOKEN=*** run --secret ***; --password=*** next");
}

TEST(Secrets, AFlagMayHaveItsValueInTheNextArgument) {
  EXPECT_EQ(runner::Secrets().masked(Words{"p", "--password", "abc", "--no-password", "db", "--token", "--verbose"}),
            (Words{"p", "--password", "***", "--no-password", "db", "--token", "--verbose"}));
}

TEST(Secrets, AKnownValueIsMaskedUnderAnyName) {
  runner::Secrets secrets;
  secrets.learn(Words{"DEPLOY_TOKEN=0123456789", "HOME=/home/somebody", "SHORT_TOKEN=1"});
  EXPECT_EQ(secrets.masked(Words{"curl", "-u0123456789:", "/home/somebody", "1"}),
            (Words{"curl", "-u***:", "/home/somebody", "1"}));
}

}  // namespace
}  // namespace tinyprof::test
