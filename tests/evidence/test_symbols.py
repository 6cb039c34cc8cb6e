"""A `::symbol` needs a definition. A sample is a text, what it defines, and what it does not."""

import pytest

from tests.evidence.samples import statuses

SAMPLES = {
    "a.py": (
        "from x import imported_name\nclass Till:\n    def settle_order(self, parameter):\n"
        "        return called_name('only_a_string', keyword_name=1)\nRATE_LIMIT: int = 3\n",
        "Till settle_order Till::settle_order Till.settle_order RATE_LIMIT",
        "imported_name called_name only_a_string keyword_name parameter",
    ),
    "pkg/__init__.py": (
        "from .a import (\n    passed_on,\n)\nset_up_all()\n",
        "passed_on",
        "set_up_all",
    ),
    "a.go": (
        """package pay
const (
\tStateOpen State = iota
\tStateShut
)
type Store interface {
\tLoadOrder(id string) error
}
type Order struct {
\tAmountDue int
}
func (s *Server[T]) RefundAll(id string) {
\tcalledName("onlyAString")
\tif checkedName(id) {
\t}
}
func MapItems[T any](x UsedType) {}
""",
        "StateOpen StateShut Store.LoadOrder Order.AmountDue Server.RefundAll pay.MapItems",
        "calledName onlyAString checkedName UsedType Order.RefundAll",
    ),
    "a.ts": (
        """import { importedName } from "x";
export { passedOn } from "y";
export enum Kind { FirstKind, OtherKind }
export interface Store {
  loadOrder?(id: string): void;
}
export class Billing {
  private async refundAll<T>(
    done: (id: string) => void,
  ): Promise<void> {
    calledName("onlyAString", () => {
    });
  }
  get amountDue() { return new UsedClass(); }
  handleClick = () => 1;
}
export class Child extends Billing {}
it("test_title", () => {});
""",
        "passedOn Kind.OtherKind Store.loadOrder Billing::refundAll amountDue handleClick "
        "Child.refundAll test_title",
        "importedName calledName onlyAString UsedClass Store.refundAll",
    ),
    "A.java": (
        """import x.ImportedName;
public class Billing
{
    private final Map<String, List<Order>> openOrders;
    @Override public List<Order> refundAll(UsedType id) throws Bad {
        calledName("onlyAString");
        return returnedName(id);
    }
    enum Kind {
        FIRST_KIND("a"), OTHER_KIND("b");
    }
    record Receipt(int id) {}
}
""",
        "Billing openOrders Billing.refundAll Kind.OTHER_KIND Receipt",
        "ImportedName UsedType calledName onlyAString returnedName",
    ),
    "a.rs": (
        """use x::ImportedName;
pub static RATE_LIMIT: u8 = 3;
pub enum Kind {
    FirstKind(u8),
}
impl<T> Pay for Billing<T> {
    pub(crate) async fn refund_all(&self) {
        called_name("only_a_string");
    }
}
macro_rules! make_order { () => {} }
mod inner_tests {}
""",
        "RATE_LIMIT Kind::FirstKind Billing::refund_all make_order inner_tests",
        "ImportedName called_name only_a_string Kind::refund_all",
    ),
    "a.cpp": (
        "static const char *name_of(int x)\n{\n  return called_name(x);\n}\n"
        "void Billing::refund_all() {}\ntypedef struct {\n  int a;\n} order_type;\n",
        "name_of Billing::refund_all order_type",
        "called_name",
    ),
    "a.rb": (
        "module Shop\n  def self.refund_all\n    called_name 'only_a_string'\n  end\nend\n",
        "Shop Shop.refund_all",
        "called_name only_a_string",
    ),
    "a.sh": (
        'export RATE_LIMIT=3\nrefund_all()\n{\n  called_name "only_a_string" $USED_NAME\n}\n'
        "function other_way {\n  :\n}\n",
        "RATE_LIMIT refund_all other_way",
        "called_name only_a_string USED_NAME",
    ),
    "a.yaml": (
        "spec:\n  replica_count: 3\n  env:\n    - name: DATABASE_URL\n      value: only_a_value\n",
        "spec.replica_count replica_count DATABASE_URL",
        "only_a_value spec.only_a_value",
    ),
    "a.tf": (
        'resource "aws_s3_bucket" "audit_logs" {\n  bucket_name = "only_a_string"\n}\n',
        "audit_logs aws_s3_bucket.audit_logs bucket_name",
        "only_a_string",
    ),
    "a.sql": (
        "CREATE TABLE \"open_orders\" (amount_due int DEFAULT 'only_a_string');\n",
        "open_orders amount_due",
        "only_a_string",
    ),
    "Makefile": ("build_all: x\n\techo\n", "build_all", ""),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_only_what_is_defined_verifies(project, name):
    text, defined, mentioned = SAMPLES[name]
    project.write(name, text)
    misspelt = [wrong for each in defined.split() for wrong in (f"{each}x", f"x{each}")]
    expected = {f"{name}::{symbol}": "verified" for symbol in defined.split()}
    expected |= {f"{name}::{symbol}": "broken" for symbol in [*mentioned.split(), *misspelt]}
    assert statuses(project, expected) == expected
